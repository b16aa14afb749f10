"""Dollars as people write them."""


def price_text(digits: str) -> str:
    """`1.500000` is `$1.50`: the cents always show, and no zeros after them."""
    whole, _, cents = digits.partition(".")
    return f"${whole}.{cents.rstrip('0').ljust(2, '0')}"
