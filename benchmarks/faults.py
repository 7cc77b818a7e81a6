"""500 runs while a fifth of the replies are 429s, 500s, dropped connections or cut streams."""

import asyncio

from harness.faults import under_faults

if __name__ == "__main__":
    print(dict(asyncio.run(under_faults(500, retries=4))))
