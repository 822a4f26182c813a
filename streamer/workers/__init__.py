"""Runs nodes in other processes.

The graph, with its edges, joins and counts, stays in the first process, where a stand-in forwards
each call to the real node. So a worker changes no result. Large arrays lie in shared memory.
"""
