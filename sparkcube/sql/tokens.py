"""A SQL expression as the words that its author typed."""

from dataclasses import dataclass, replace
from typing import ClassVar

from sqlglot.dialects.spark import Spark
from sqlglot.tokenizer_core import Token, TokenType

from sparkcube.sql.keywords import names_among


class _Tokenizer(Spark.Tokenizer):
    # After a first word such as `show`, sqlglot would take all the rest for one string.
    COMMANDS: ClassVar[set[TokenType]] = set()


@dataclass(frozen=True)
class Word:
    text: str
    start: int = -1
    spaced: bool = False
    is_name: bool = False
    """It stands where a name does, so it is no keyword even if it is spelt as one."""

    @property
    def key(self) -> str:
        return self.text if self.text[-1] in "'\"" else " ".join(self.text.lower().split())

    @property
    def syntax(self) -> str:
        """The key, to compare with keywords and signs; empty for a name."""
        return "" if self.is_name else self.key


def words_of(text: str) -> list[Word]:
    return _words(text, _Tokenizer("spark").tokenize(text))


def tokens_of(text: str) -> list[Token]:
    """For sqlglot's parser, which reserves words that Spark does not. Names spelt so come as if in backticks."""
    tokens = _Tokenizer("spark").tokenize(text)
    names = {word.start for word in _words(text, tokens) if word.is_name}
    for token in tokens:
        if token.start in names and is_keyword(token):
            token.token_type = TokenType.IDENTIFIER
            token.text = text[token.start : token.end + 1]
    return tokens


def is_keyword(token: Token) -> bool:
    word = token.text.upper()
    if token.token_type == TokenType.VAR:
        return word == "WHILE" or word in Spark.parser_class.NO_PAREN_FUNCTION_PARSERS
    return word.isidentifier() and Spark.Tokenizer.KEYWORDS.get(word) == token.token_type


def _words(text: str, tokens: list[Token]) -> list[Word]:
    words, end = [], -1
    for token in tokens:
        if token.start > end:  # `1L` comes as three tokens with one span
            if token.text == ";" and text[token.start] == ";":
                continue
            words.append(Word(text[token.start : token.end + 1], token.start, token.start > end + 1))
            end = token.end
    for i in names_among([word.key for word in words]):
        words[i] = replace(words[i], is_name=True)
    return words


def text_of(words: list[Word]) -> str:
    return "".join(" " * word.spaced + word.text for word in words).strip()


def key_at(words: list[Word], i: int) -> str:
    return words[i].key if i < len(words) else ""


def syntax_at(words: list[Word], i: int) -> str:
    return words[i].syntax if i < len(words) else ""


def after_group(words: list[Word], i: int) -> int:
    """The position after the bracket or CASE that opens at `i`; after the word itself if none does."""
    opening, closing = (("case",), ("end",)) if syntax_at(words, i) == "case" else (("(", "["), (")", "]"))
    depth = 0
    for j in range(i, len(words)):
        syntax = words[j].syntax
        depth += (syntax in opening) - (syntax in closing)
        if depth <= 0:
            return j + 1
    return len(words)


def after_operand(words: list[Word], i: int) -> int:
    while key_at(words, i) in ("-", "+", "~", "."):
        i += 1
    i = after_group(words, i)
    while True:
        key = syntax_at(words, i)
        if key in ("(", "["):
            i = after_group(words, i)
        elif key in (".", "::"):
            i += 2
        elif key in ("filter", "within", "group"):
            i += 1
        else:
            return i
