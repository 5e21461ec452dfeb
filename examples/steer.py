"""Steers a fleet's crawl: python3 steer.py URL. It prints each page, with the page that led to it."""

import json
import re
import sys
from subprocess import PIPE, Popen
from urllib.parse import unquote

# mosey reads the links, so each is spelt as its record will be.
LINKS = ["--field", "links[]=css:a@href | url | re:^http[^#]*"]


def is_wanted(url: str, seed: str) -> bool:
    """Your own rule goes here."""
    return url.startswith(seed) and "/archive/" not in url


def key(url: str) -> str:
    """URLs that differ only in escapes or a session id get one record."""
    return re.sub(r";[^/?]*|/\([^/]*\)\)", "", unquote(url))


def main(seed: str) -> int:
    with Popen(["mosey", "enqueue", "--from", "-"], stdin=PIPE, stdout=PIPE, text=True, bufsize=1) as job:
        assert job.stdin and job.stdout
        print(json.dumps({"url": seed}), file=job.stdin)
        export = ["mosey", "export", job.stdout.readline().strip(), "--follow", *LINKS]
        asked, answered = set[str](), set[str]()
        with Popen(export, stdout=PIPE, text=True) as records:
            for record in map(json.loads, records.stdout or []):
                print(record["url"], record["status"], json.dumps(record["meta"]))
                seed = seed if answered else record["url"]
                answered.add(key(record["url"]))
                if record["location"] and not record["detail"]:
                    asked.add(key(record["location"]))
                for url in record["fields"]["links"] or []:
                    if key(url) not in asked and key(url) not in answered and is_wanted(url, seed):
                        asked.add(key(url))
                        print(json.dumps({"url": url, "meta": {"found_on": record["title"]}}), file=job.stdin)
                if asked <= answered:
                    job.stdin.close()  # The job then ends, and with it the export.
    return records.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
