"""Puts one expression in the place of another, word by word."""

from dataclasses import replace

from sparkcube.sql.tokens import Word, after_operand, key_at, text_of, words_of


def replace_words(sql: str, old: str, new: str) -> str:
    """Wherever `old` is an operand as a whole. `new` must need no brackets."""
    words, wanted = words_of(sql), words_of(old)
    keys, is_one_operand = [word.key for word in wanted], after_operand(wanted, 0) == len(wanted)
    out: list[Word] = []
    i = 0
    while i < len(words):
        end = i + len(keys)
        before = words[i - 1].key if i else ""
        enclosed = before in ("", "(", ",") and key_at(words, end) in ("", ")", ",", "as")
        if [word.key for word in words[i:end]] == keys and before != "." and (is_one_operand or enclosed):
            out.append(replace(words[i], text=new))
            i = end
        else:
            out.append(words[i])
            i += 1
    return text_of(out)
