"""Any number of skills, and queries for them, drawn from the Markdown of a real repo.

Words stay as common as they are in that repo, so a word matches ten times as many skills when
there are ten times as many. That is the hard case for search.
"""

import random
import re
from pathlib import Path

PARAGRAPHS_PER_SKILL = 30


class Corpus:
    def __init__(self, repo: Path) -> None:
        texts = [path.read_text(encoding="utf-8") for path in sorted(repo.rglob("*.md"))]
        documents = [[paragraph for paragraph in text.split("\n\n") if paragraph.strip()] for text in texts]
        self._documents = [each for each in documents if len(each) >= 10 and len(_sentences(each)) >= 3]

    def write_skills(self, folder: Path, count: int, seed: int = 1) -> None:
        chance = random.Random(seed)
        for number in range(count):
            paragraphs = chance.choice(self._documents)
            body = chance.sample(paragraphs, min(len(paragraphs), PARAGRAPHS_PER_SKILL))
            description = chance.choice(_sentences(paragraphs))
            name = "-".join([*re.findall(r"[a-z]{4,20}", description.lower())[:2], str(number)])
            # About one real description in sixteen is a block scalar.
            style = ">-\n  " if number % 16 == 0 else ""
            (folder / name).mkdir(parents=True)
            text = f"---\nname: {name}\ndescription: {style}{description}\n---\n" + "\n\n".join(body)
            (folder / name / "SKILL.md").write_text(text, encoding="utf-8")

    def queries(self, count: int) -> dict[str, list[str]]:
        """No query is asked twice, so that no cache can answer it."""
        chance = random.Random(2)
        sentences = sorted({sentence for each in self._documents for sentence in _sentences(each)})
        sentences = chance.sample(sentences, min(count, len(sentences)))
        words = [re.findall(r"[a-z]{3,}", sentence.lower()) for sentence in sentences]
        return {
            "one word": sorted({chance.choice(each) for each in words}),
            "three words": sorted({" ".join(chance.sample(each, 3)) for each in words}),
            "a sentence": sentences,
        }


def _sentences(paragraphs: list[str]) -> list[str]:
    return re.findall(r"\b[A-Z][a-z]+(?: [A-Za-z,]{2,20}){6,30}\.", "\n".join(paragraphs))
