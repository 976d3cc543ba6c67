"""A Ray cluster of two nodes. It prints its address, and kills the second node at any input."""

import sys

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 100 << 20}
    head = {"include_dashboard": False, "node_ip_address": "127.0.0.1", **node}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        second = cluster.add_node(node_ip_address="127.0.0.1", **node)
        print(cluster.address, flush=True)
        for _ in sys.stdin:
            cluster.remove_node(second, allow_graceful=False)
    finally:
        cluster.shutdown()
