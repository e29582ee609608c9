"""Finds people, places and organisations in English text, with the model from convert_bert.py."""

from __future__ import annotations

import argparse
import json
import re
import string
import sys
import unicodedata
from pathlib import Path

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import opreg


def find_words(text: str) -> list[tuple[int, int]]:
    """Where each starts and ends. To BERT, a punctuation mark is a word."""

    def kind(letter: str) -> str:
        is_mark = letter in string.punctuation or unicodedata.category(letter).startswith("P")
        return "." if is_mark else " " if letter.isspace() else "w"

    return [word.span() for word in re.finditer(r"w+|\.", "".join(map(kind, text)))]


class Tagger:
    def __init__(self, folder: Path) -> None:
        self.model = opreg.Model(folder)
        self.config = json.loads((folder / "config.json").read_bytes())
        pieces = (folder / "vocab.txt").read_text(encoding="utf-8").rstrip("\n").split("\n")
        self.vocabulary = {piece: number for number, piece in enumerate(pieces)}
        tokenizer = Tokenizer(models.WordPiece(self.vocabulary))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        self.tokenizer = tokenizer.compile()

    def tokenize(self, text: str) -> tuple[list[int], dict[int, tuple[int, int]]]:
        """The tokens, and for each that starts a word, where that word is."""
        tokens, words = [self.vocabulary["[CLS]"]], {}
        for start, end in find_words(text):
            if pieces := self.tokenizer.encode(text[start:end]).ids:
                words[len(tokens)] = start, end
                tokens += map(int, pieces)
        return [*tokens, self.vocabulary["[SEP]"]], words

    def find_entities(self, text: str) -> list[tuple[str, str]]:
        tokens, words = self.tokenize(text)
        if len(tokens) > (most := self.config["max_position_embeddings"]):
            raise ValueError(f"the text has {len(tokens)} tokens, but the model takes {most}")
        best = self.model.run([tokens])[0][0].argmax(axis=1)
        entities: list[tuple[str, int, int]] = []
        last_kind = ""
        for position, (start, end) in words.items():
            # "B-LOC" begins a place, "I-LOC" continues it, and "O" is no entity.
            role, _, kind = self.config["id2label"][str(best[position])].partition("-")
            if role == "I" and kind == last_kind:
                entities[-1] = kind, entities[-1][1], end
            elif kind:
                entities.append((kind, start, end))
            last_kind = kind
        return [(kind, text[start:end]) for kind, start, end in entities]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="that convert_bert.py wrote")
    parser.add_argument("sentences", nargs="*", help="by default, each line that is typed")
    arguments = parser.parse_args()

    tagger = Tagger(arguments.folder)
    for sentence in arguments.sentences or sys.stdin:
        for kind, words in tagger.find_entities(sentence):
            print(f"{kind:5}{words}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (opreg.Error, OSError, ValueError) as error:
        sys.exit(str(error))
