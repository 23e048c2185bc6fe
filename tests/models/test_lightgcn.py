import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, normalize
from torch_geometric.nn import LightGCN as StockLightGCN

from recsys.models import lightgcn
from recsys.models.graph import adjacency
from recsys.models.lightgcn import LightGCN, Trainer, TrainSpec, batches
from recsys.models.settings import LightGCNConfig
from recsys.models.softmax import log_partition, ranking_loss, unit
from tests.models.logs import edges_from, tastes

CPU = torch.device("cpu")


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_outputs_and_gradients_equal_the_stock_model(layers):
    rng = np.random.default_rng(0)
    log = rng.choice([0, 1, 0.3], (30, 20), p=[0.1, 0.7, 0.2])
    log[4], log[:, 7] = 0, 0
    edges, width = edges_from(log), 150
    table, probe = (torch.tensor(rng.standard_normal((n, width), "f4")) for n in (20, 50))

    stock = StockLightGCN(50, width, layers, alpha=torch.tensor([1.0, 1, 3, 3])[: layers + 1])
    stock.embedding.weight.data = torch.cat([torch.zeros(30, width), table])
    pairs = torch.tensor(np.stack([edges.user, edges.item + 30]))
    expected = stock.get_embedding(torch.cat([pairs, pairs.flip(0)], 1), torch.tensor(edges.weight).repeat(2))
    (expected * probe).sum().backward()

    model, graph = LightGCN(table.clone(), layers, 3), adjacency(edges, 0.5, 0.5, CPU)
    sources, items = model(graph, torch.arange(20))
    found = torch.cat([model.conv(sources, graph), items])
    (found * probe).sum().backward()

    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(model.table.grad, stock.embedding.weight.grad[30:], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_the_loss_and_its_gradients_equal_a_plain_cross_entropy(dtype, tolerance):
    rng = np.random.default_rng(0)
    users, items = (torch.tensor(rng.standard_normal((n, 4), "f4") / 2, requires_grad=True) for n in (600, 9))
    offsets, owned = torch.tensor(rng.random(9, "f4")), rng.random((600, 9)) < 0.3
    row, item = pairs = np.nonzero(owned & (rng.random((600, 9)) < 0.5))
    weights = torch.tensor(rng.random(len(row), "f4"))

    scores = users @ items.T
    negatives = (scores + offsets).masked_fill(torch.tensor(owned), -torch.inf)
    logits = torch.cat([scores[row, item, None], negatives[row]], dim=1)
    expected = weights @ cross_entropy(logits, torch.zeros(len(row), dtype=torch.long), reduction="none")
    found = ranking_loss(
        users, items, log_partition(users, items, offsets, np.nonzero(owned), dtype), pairs, weights
    )

    assert found.item() == pytest.approx(expected.item(), rel=tolerance)
    for ours, theirs in zip(
        *(torch.autograd.grad(loss, [users, items]) for loss in (found, expected)), strict=True
    ):
        assert (ours - theirs).norm() < tolerance * theirs.norm()


def test_unit_vectors_and_their_gradients_equal_torchs():
    rng = np.random.default_rng(0)
    vectors, probe = (torch.tensor(rng.standard_normal((5, 3)), requires_grad=True) for _ in range(2))
    found, expected = unit(vectors), normalize(vectors)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(one, vectors, probe) for one in (found, expected)))


@pytest.mark.parametrize("share", [0.01, 0.99])
def test_each_user_of_a_batch_has_a_hidden_and_a_shown_edge(share):
    edges = edges_from(np.tri(6))
    batch = next(batches(edges, share, np.random.default_rng(0)))
    assert set(edges.user[batch.edge]) == {1, 2, 3, 4, 5}
    assert set(batch.row[batch.hidden]) == set(batch.row[~batch.hidden]) == set(range(5))


def test_hidden_edges_leave_the_graph_for_their_step_alone(monkeypatch):
    edges = edges_from(tastes(30, 24))
    trainer = Trainer(
        TrainSpec(edges, np.full((24, 4), 0.1, "f4"), LightGCNConfig(layers=3, steps=3), 0, "cpu")
    )
    loss, steps = trainer.loss, []

    def present():
        graph = trainer.graph
        dense = (graph @ torch.eye(24)).numpy()
        np.testing.assert_array_equal(dense.T, graph.T @ torch.eye(30))
        return dense[edges.user, edges.item] > 0

    def watched(batch):
        steps.append(set(np.flatnonzero(~present())) == set(batch.edge[batch.hidden]))
        return loss(batch)

    monkeypatch.setattr(trainer, "loss", watched)
    trainer.run()
    assert steps == [True] * 3
    assert present().all()


def test_sampled_negatives_estimate_the_whole_softmax(monkeypatch):
    edges = edges_from(
        tastes(60, 600) * (np.random.default_rng(1).random((60, 600)) < np.linspace(0.02, 1, 600))
    )
    table = np.random.default_rng(0).standard_normal((600, 8), "f4") / 20
    batch = next(batches(edges, 0.3, np.random.default_rng(0)))
    whole = Trainer(TrainSpec(edges, table, LightGCNConfig(), 0, "cpu")).loss(batch).item()
    monkeypatch.setattr(lightgcn, "NEGATIVES", 100)
    trainer = Trainer(TrainSpec(edges, table, LightGCNConfig(), 0, "cpu"))
    sampled = [trainer.loss(batch).item() for _ in range(20)]
    assert np.std(sampled) > 0
    assert np.mean(sampled) == pytest.approx(whole, abs=0.1)
