"""A SQL expression as the words that its author typed."""

from dataclasses import dataclass

import sqlglot


@dataclass(frozen=True)
class Word:
    text: str
    start: int = -1
    spaced: bool = False

    @property
    def key(self) -> str:
        return self.text if self.text[-1] in "'\"" else " ".join(self.text.lower().split())


def words_of(text: str) -> list[Word]:
    words, end = [], -1
    for token in sqlglot.tokenize(text, read="spark"):
        if token.start > end:  # `1L` comes as three tokens with one span
            if token.text == ";" and text[token.start] == ";":
                continue
            words.append(Word(text[token.start : token.end + 1], token.start, token.start > end + 1))
            end = token.end
    return words


def text_of(words: list[Word]) -> str:
    return "".join(" " * word.spaced + word.text for word in words).strip()


def key_at(words: list[Word], i: int) -> str:
    return words[i].key if i < len(words) else ""


def after_group(words: list[Word], i: int) -> int:
    """The position after the bracket or CASE that opens at `i`; after the word itself if none does."""
    depth = 0
    for j in range(i, len(words)):
        depth += (words[j].key in ("(", "[", "case")) - (words[j].key in (")", "]", "end"))
        if depth <= 0:
            return j + 1
    return len(words)


def after_operand(words: list[Word], i: int) -> int:
    while key_at(words, i) in ("-", "+", "~", "."):
        i += 1
    i = after_group(words, i)
    while True:
        key = key_at(words, i)
        if key in ("(", "["):
            i = after_group(words, i)
        elif key in (".", "::"):
            i += 2
        elif key in ("filter", "within", "group"):
            i += 1
        else:
            return i
