"""The ranker's accuracy on eight shards that exchange shares every 5 seconds of event time, beside one shard's.

python benchmarks/sharding.py DATA [SET...]
"""

import sys
from pathlib import Path

import numpy as np
from event_sets import SETS, load_batch

from foretrail import Settings
from foretrail.evaluation import RANKER, Replay
from foretrail.prediction.network import adopt_if_further_trained, new_network
from foretrail.shares import TABLES, MergedView, Share
from foretrail_stream.kafka.sharing import MESSAGES_A_ROUND

SHARDS, EXCHANGE_SECONDS = 8, 5


def accuracy(batch, shards, exchange):
    view = MergedView(shards)
    # Each has a network of its own, as if it had a process to itself.
    runs = [Replay(Settings(), view.site._replace(network=new_network()), ranker_only=True) for _ in range(shards)]
    published = new_network().tobytes()
    shares = [Share(run.model.own) for run in runs]
    owners = (batch.records["visitor"] % shards).astype(int)
    unscored = np.bincount(owners[: len(batch) // 3], minlength=shards).tolist()
    rounds = (batch.records["time"] // EXCHANGE_SECONDS).astype(int) * exchange
    order = np.lexsort((owners, rounds))
    batch, owners, rounds = batch.take(order), owners[order], rounds[order]
    starts = np.flatnonzero(np.diff(rounds * shards + owners, prepend=-1)).tolist()
    owners, rounds, active = owners.tolist(), [*rounds.tolist(), None], []
    for start, stop in zip(starts, [*starts[1:], len(batch)], strict=True):
        adopt_if_further_trained(runs[owners[start]].model.network, published)
        runs[owners[start]].feed(batch, start, stop, unscored[owners[start]])
        active.append(owners[start])
        if rounds[stop] != rounds[start]:
            for shard in active:
                for table in range(len(TABLES)):
                    for rows in shares[shard].take_changed(table, MESSAGES_A_ROUND):
                        view.replace(shard, table, rows)
                adopt_if_further_trained(view.site.network, runs[shard].model.network.tobytes())
            published = view.site.network.tobytes()
            active.clear()
    tallies = np.array([run.tallies[RANKER] for run in runs])
    return tallies["hits"].sum() / tallies["steps"].sum(), tallies["top3"].sum() / tallies["steps"].sum()


if __name__ == "__main__":
    for name in sys.argv[2:] or SETS:
        batch = load_batch(Path(sys.argv[1]), name)
        one, merged, isolated = (accuracy(batch, *how) for how in ((1, False), (SHARDS, True), (SHARDS, False)))
        print(
            f"{name}: top-1 / top-3 on one shard {one[0]:.2%} / {one[1]:.2%}, on {SHARDS} {merged[0]:.2%} / "
            f"{merged[1]:.2%} (top-1 {merged[0] / one[0] - 1:+.1%}; without shares {isolated[0] / one[0] - 1:+.1%})",
            flush=True,
        )
