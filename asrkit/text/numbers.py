"""Numbers written in digits, spelt as they are read aloud. num2words knows the words."""

import re
import unicodedata
from decimal import Decimal
from functools import cache

from asrkit.errors import UserError

_MOST_DIGITS = 15  # a longer string is a code, not an amount
_MOST_UNGROUPED_DIGITS = 9
_WITH_DECIMAL_POINT = {"ar", "bn", "en", "fa", "he", "ja", "kn", "ko", "te", "th"}
_WITH_YEARS_IN_HUNDREDS = {"de", "en"}
_NUM2WORDS_CODES = {"kk": "kz", "nb": "no"}
_UNUSABLE = {"am"}  # num2words never returns from some of its large numbers
_YEAR = re.compile(r"1[1-9]\d\d|20\d\d")
_CURRENCIES = {  # one and several, of the unit and of its hundredth
    "$": (("dollar", "dollars"), ("cent", "cents")),
    "€": (("euro", "euros"), ("cent", "cents")),
    "£": (("pound", "pounds"), ("penny", "pence")),
    "¥": (("yen", "yen"), ("sen", "sen")),
    "₹": (("rupee", "rupees"), ("paisa", "paise")),
}


class NumberSpeller:
    """Spells whole numbers, decimals and strings of digits, and leaves the signs around them."""

    pattern = re.compile(r"(?P<number>\d+(?:[-.,]\d+)*)")

    def __init__(self, language: str) -> None:
        self.language = language
        point, comma = map(re.escape, ".," if language in _WITH_DECIMAL_POINT else ",.")
        whole = rf"0|[1-9]\d{{,{_MOST_UNGROUPED_DIGITS - 1}}}|[1-9]\d{{,2}}(?:{comma}\d{{3}})+"
        self._amount = re.compile(rf"({whole})(?:{point}(\d+))?")

    def __call__(self, text: str) -> str:
        def spelt(match: re.Match[str]) -> str:
            start, end = match.span()
            before, after = text[start - 1 : start], text[end : end + 1]
            return " " * _needs_space(before) + self._read(match) + " " * _needs_space(after)

        return self.pattern.sub(spelt, text)

    def _read(self, match: re.Match[str]) -> str:
        return self._year_or_number(_in_ascii(match["number"]))

    def _year_or_number(self, written: str) -> str:
        if self.language in _WITH_YEARS_IN_HUNDREDS and _YEAR.fullmatch(written):
            return self._words(int(written), "year")
        if _is_range(written):
            return " ".join(map(self._year_or_number, written.split("-")))
        return self._number(written)

    def _number(self, written: str) -> str:
        if not (amount := self._parse(written)):
            return self._digits(written)
        whole, fraction = amount
        return self._decimal(whole, fraction) if fraction else self._words(whole)

    def _parse(self, written: str) -> tuple[int, str] | None:
        """The whole part, and the digits of the fraction."""
        parts = self._amount.fullmatch(written)
        if not parts or sum(map(str.isdecimal, written)) > _MOST_DIGITS:
            return None
        return int(re.sub(r"\D", "", parts[1])), parts[2] or ""

    def _decimal(self, whole: int, fraction: str) -> str:
        return self._words(Decimal(f"{whole}.{fraction}"))

    def _digits(self, written: str) -> str:
        return " ".join(self._words(int(digit)) for digit in written if digit.isdecimal())

    def _words(self, number: int | Decimal, form: str = "cardinal") -> str:
        from num2words import num2words

        try:
            return num2words(number, lang=self.language, to=form).replace(",", "").strip()
        except (ArithmeticError, LookupError, NotImplementedError, TypeError, ValueError):
            if number in range(10):
                raise
            return self._digits(str(number))  # some languages stop short of large numbers


class EnglishSpeller(NumberSpeller):
    """Also reads times, money, per cent, ordinals, decades and a minus sign."""

    pattern = re.compile(
        rf"""(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?!:?\d)
             (?P<half_of_day>(?=\ ?(?:[ap]\.?m|o['’]clock)\b))?
        | (?P<minus>(?<![^\s(])[-−])?
          (?P<currency>[{"".join(_CURRENCIES)}])?
          (?P<number>\d+(?:[-.,]\d+)*|(?<![\w.])\.\d+)
          (?: (?P<ordinal>st|nd|rd|th)\b | (?<=0)(?P<plural>['’]?s)\b | \ ?(?P<percent>%)
            | (?(currency)\ (?P<scale>thousand|[mb]illion|trillion)\b) )?""",
        re.VERBOSE | re.IGNORECASE,
    )

    def _read(self, match: re.Match[str]) -> str:
        if match["hour"]:
            is_named = match["half_of_day"] is not None
            return self._time(int(match["hour"]), int(match["minute"]), is_named)
        return "minus " * bool(match["minus"]) + self._unsigned(match)

    def _unsigned(self, match: re.Match[str]) -> str:
        written = _in_ascii(match["number"])
        if match["currency"]:
            return self._money(written, match["currency"], match["scale"])
        if match["percent"]:
            return f"{self._number(written)} percent"
        if match["ordinal"] and (amount := self._parse(written)) and not amount[1]:
            return self._words(amount[0], "ordinal")
        words = self._year_or_number(written)
        return re.sub("y$", "ie", words) + "s" if match["plural"] else words

    def _number(self, written: str) -> str:
        if written.startswith("."):
            return f"point {self._digits(written)}"
        if _is_range(written):
            return " ".join(map(self._number, written.split("-")))
        return super()._number(written)

    def _decimal(self, whole: int, fraction: str) -> str:
        return f"{self._words(whole)} point {self._digits(fraction)}"

    def _time(self, hour: int, minute: int, is_named: bool) -> str:
        """`is_named` if a.m., p.m. or o'clock follows."""
        if minute:
            return f"{self._words(hour)} {'oh ' * (minute < 10)}{self._words(minute)}"
        return self._words(hour) + ("" if is_named else " o'clock")

    def _money(self, written: str, sign: str, scale: str | None) -> str:
        units, hundredths = _CURRENCIES[sign]
        amount = self._parse(written)
        if scale or not amount or len(amount[1]) not in (0, 2):
            return " ".join(filter(None, (self._number(written), scale, units[1])))
        counts = [(amount[0], units), (int(amount[1] or 0), hundredths)]
        said = [count for count in counts if count[0]] or counts[:1]
        return " ".join(f"{self._words(n)} {names[n != 1]}" for n, names in said)


@cache
def number_speller(language: str | None) -> NumberSpeller:
    """For a language's short code; English if there is none."""
    from num2words import CONVERTER_CLASSES

    if language is None or language in ("en", "eng"):
        return EnglishSpeller("en")
    known = sorted(code for code in CONVERTER_CLASSES.keys() - _UNUSABLE if "_" not in code)
    if (code := _NUM2WORDS_CODES.get(language, language)) not in known:
        cure = f"Leave out the step 'numbers', which knows: {' '.join(known)}."
        raise UserError(f"numbers cannot be spelt in the language '{language}'", cure=cure)
    return NumberSpeller(code)


def _is_range(written: str) -> bool:
    """As 10-15 is, and 555-1234 and 32-27 are not."""
    ends = re.fullmatch(r"([1-9]\d{,3})-([1-9]\d{,3})", written)
    return bool(ends and int(ends[1]) < int(ends[2]) and (len(ends[1]), len(ends[2])) != (3, 4))


def _in_ascii(written: str) -> str:
    return "".join(str(unicodedata.decimal(character, character)) for character in written)


def _needs_space(neighbour: str) -> bool:
    """MP3 is two words, but Chinese, Japanese and Korean join a number to what it counts."""
    return neighbour.isalnum() and unicodedata.east_asian_width(neighbour) not in ("W", "F")
