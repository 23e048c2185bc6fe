"""One small log, and ways to write it."""

import csv
import io
import zipfile

import openpyxl

HEADER = ["user_id", "item_id", "timestamp", "rating"]
ROWS = [
    [user, item, 1_773_500_000 + 7_200 * at, rating]
    for at, (user, item, rating) in enumerate(
        [("007", "NA", 4.5), ("7", "null", 5), ("7", "NA", 1.5), ("José", "c,3", 4), ("007", "c,3", 3.5)]
    )
]
ITEMS = 'item_id,supplier\nNA,Acme\nnull,Acme\n"c,3",École Müller\n'


def text(rows=ROWS, header=HEADER, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows([header, *rows] if header else rows)
    return file.getvalue()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()
