"""datatrove's MinHash deduplication at its defaults, on every core: datatrove_minhash.py INPUT OUTPUT"""

import os
import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter

if __name__ == "__main__":
    (corpus, output), cores = sys.argv[1:], os.cpu_count()
    for steps, tasks in (
        ([JsonlReader(corpus), minhash.MinhashDedupSignature("signatures")], cores),
        ([minhash.MinhashDedupBuckets("signatures", "pairs")], minhash.MinhashConfig().num_buckets),
        ([minhash.MinhashDedupCluster("pairs", "losers")], 1),
        ([JsonlReader(corpus), minhash.MinhashDedupFilter("losers"), JsonlWriter(output, compression=None)], cores),
    ):
        LocalPipelineExecutor(steps, tasks=tasks, workers=cores).run()
