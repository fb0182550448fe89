"""Finds the nodes of greatest betweenness in a social network of n nodes."""

import sys

import networkx as nx

graph = nx.powerlaw_cluster_graph(int(sys.argv[1]), 4, 0.3, seed=1)
centrality = nx.betweenness_centrality(graph)
print(sorted(centrality, key=centrality.get)[-10:])
