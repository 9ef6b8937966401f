"""Pages into word graphs, on one core: `python -m tests.bench.graphs LOG`.

Each page of the log is cut to 5,000 bytes, tokenised from a cold cache, and indexed in a view. The
rate is in units of 5,000 bytes for each second of CPU.
"""

import sys
import time
from pathlib import Path

from rensou.ranking.warm_up import load_kernels
from rensou.settings import Settings
from rensou_services.trainer.evaluation.offline import build_view, fold_events
from rensou_services.trainer.evaluation.run import read_events

if __name__ == "__main__":
    pages = [event for event in read_events(Path(sys.argv[1]), time.time()) if event.text]
    for page in pages:
        page.text = page.text.encode()[:5000].decode(errors="ignore")
    load_kernels()
    start = time.process_time()
    build_view(fold_events(pages), Settings())
    rate = sum(len(page.text.encode()) for page in pages) / 5000 / (time.process_time() - start)
    print(f"{len(pages)} pages: {rate:.0f} a second")
