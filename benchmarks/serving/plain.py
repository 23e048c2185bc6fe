"""The two FastAPI peers: an empty route, and /recommend as one would first write it.

Usage: python -m benchmarks.serving.plain HOME REDIS_URL PORT. They get the workers' own server settings.
"""

import gc
import json
import sys
import uuid
from pathlib import Path
from typing import Annotated

import numpy as np
import redis.asyncio
import uvicorn
from fastapi import FastAPI, Query

from recsys.release.model import BASELINE
from recsys.release.registry import Registry
from service.api.schemas import ListedItem, Recommendations
from service.runtime.worker import server_config


def plain_app(home: Path, redis_url: str) -> FastAPI:
    app, release, store = FastAPI(), Registry(home).live(), redis.asyncio.from_url(redis_url)
    arm, catalogue, history = release.arms[BASELINE], release.catalogue, release.history
    users = {user_id: index for index, user_id in enumerate(release.users.tolist())}
    ids = catalogue.ids.tolist()

    @app.get("/empty")
    async def empty() -> dict[str, str]:
        return {}

    @app.get("/recommend/{user_id}")
    async def recommend(user_id: str, k: Annotated[int, Query(ge=1, le=100)] = 10) -> Recommendations:
        user, fresh = users[user_id], await store.smembers(f"plain:taken:{user_id}")
        scores = arm.items @ release.user_vectors[user] + arm.bias
        scores[history.item[history.starts[user] : history.starts[user + 1]]] = -np.inf
        scores[[int(row) for row in fresh]] = -np.inf
        top = np.argpartition(-scores, k)[:k]
        items = [
            ListedItem(
                item_id=ids[row],
                score=float(scores[row]),
                supplier=catalogue.supplier[row],
                group=catalogue.group_name(row),
                title=catalogue.title[row],
            )
            for row in top[np.argsort(-scores[top])].tolist()
        ]
        request_id = uuid.uuid4().hex
        record = json.dumps([request_id, user_id, [item.item_id for item in items]])
        await store.xadd("plain:served", {"list": record}, maxlen=10_000)
        return Recommendations(
            request_id=request_id,
            user_id=user_id,
            arm="baseline",
            experiment=None,
            release=release.id,
            source="model",
            items=items,
        )

    return app


if __name__ == "__main__":
    config = server_config(plain_app(Path(sys.argv[1]), sys.argv[2]))
    config.port = int(sys.argv[3])
    gc.freeze()
    uvicorn.Server(config).run()
