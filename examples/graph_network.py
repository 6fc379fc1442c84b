"""A graph convolutional network that labels every node of a graph, from the labels of one node in twenty.

    python -m rushlight examples/graph_network.py

The graph is drawn at random: most edges stay within a community, and a node's own features say little about which that
is. Each layer averages over neighbours by one product with the sparse adjacency matrix.
"""

import argparse

import torch
from torch import nn

COMMUNITIES, FEATURES, DEGREE = 5, 32, 10


def draw_graph(nodes):
    """Edges as a matrix of two rows, each node's features, and its community."""
    labels = torch.arange(nodes) % COMMUNITIES
    sources = torch.randint(nodes, (nodes * DEGREE // 2,))
    anywhere = torch.randint(nodes, sources.shape)
    nearby = (anywhere - labels[anywhere] + labels[sources]).clamp(max=nodes - 1)
    targets = torch.where(torch.rand(sources.shape) < 0.8, nearby, anywhere)
    features = 0.25 * torch.randn(COMMUNITIES, FEATURES)[labels] + torch.randn(nodes, FEATURES)
    return torch.stack([sources, targets]), features, labels


def normalised_adjacency(edges, nodes):
    """Edges both ways and a loop at each node, each divided by the root of its two ends' degrees."""
    places = torch.cat([edges, edges.flip(0), torch.arange(nodes).expand(2, -1)], 1)
    adjacency = torch.sparse_coo_tensor(places, torch.ones(places.shape[1]), (nodes, nodes)).coalesce()
    scale = torch.sparse.sum(adjacency, 1).to_dense().rsqrt()
    return (adjacency * scale.unsqueeze(1) * scale).to_sparse_csr()


class GraphNetwork(nn.Module):
    def __init__(self, hidden=32):
        super().__init__()
        self.first, self.second = nn.Linear(FEATURES, hidden), nn.Linear(hidden, COMMUNITIES)
        self.dropout = nn.Dropout(0.3)

    def forward(self, adjacency, features):
        hidden = self.dropout((adjacency @ self.first(features)).relu())
        return adjacency @ self.second(hidden)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=50_000)
    parser.add_argument("--epochs", type=int, default=60)
    options = parser.parse_args()
    if options.nodes < 100 or options.epochs < 1:
        parser.error("expected at least 100 nodes and 1 epoch")

    torch.manual_seed(0)
    edges, features, labels = draw_graph(options.nodes)
    adjacency = normalised_adjacency(edges, options.nodes)
    known = torch.randperm(options.nodes) < options.nodes // 20
    model = GraphNetwork()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02, weight_decay=5e-4)
    for epoch in range(1, options.epochs + 1):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(adjacency, features)[known], labels[known])
        loss.backward()
        optimizer.step()
        if epoch % 10 == 0:
            print(f"epoch {epoch:3}  loss {loss.item():.3f}")

    with torch.no_grad():
        right = model.eval()(adjacency, features).argmax(1) == labels
    print(f"accuracy on the unlabelled nodes {right[~known].float().mean().item():.1%}")


if __name__ == "__main__":
    main()
