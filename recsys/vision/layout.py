"""Which image a row names, and whom it shows. CelebA's own layout needs no options."""

from pathlib import Path

import numpy as np

from recsys.arrays import Ints
from recsys.classify.settings import RowSettings
from recsys.errors import InputError
from recsys.io.columns import Column
from recsys.io.delimited import ROW_NAME
from recsys.io.settings import TableSettings
from recsys.io.tables import Table, read_table
from recsys.progress import log

IMAGE = "image"
_NAMES = ("image_id image_path image_file image_name", "file_name file_path file path img photo", ROW_NAME)
_CELEBA_FOLDERS = ("img_align_celeba", "img_align_celeba/img_align_celeba", "Img/img_align_celeba")
_IDENTITIES = "identity_CelebA.txt"


def image_column(settings: RowSettings) -> Column:
    return Column(IMAGE, "--image-column", _NAMES, settings.image_column)


def image_paths(table: Table, folder: Path | None) -> list[Path]:
    if folder is None:
        raise InputError(f"{table.source}: this model classifies images. Give their folder with --images.")
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Check --images.")
    names = [Path(name.replace("\\", "/")) for name in table.text(IMAGE).to_pylist()]
    nested = (folder / one for one in _CELEBA_FOLDERS if names and (folder / one / names[0]).is_file())
    folder = next(nested, folder)
    return [folder / name for name in names]


def people(table: Table) -> Ints | None:
    """Each image's person, if CelebA's list lies beside the table. One person's photos nearly repeat."""
    if not (file := Path(table.source).parent / _IDENTITIES).is_file():
        return None
    listed = read_table(file, [Column(IMAGE), Column("person")], TableSettings(columns=[IMAGE, "person"]))
    person = dict(zip(listed.text(IMAGE).to_pylist(), listed.codes("person")[0].tolist(), strict=True))
    names = table.text(IMAGE).to_pylist()
    log.info("splitting by person, as %s lists them", file)
    return np.array([person.get(Path(name).name, len(person) + row) for row, name in enumerate(names)])
