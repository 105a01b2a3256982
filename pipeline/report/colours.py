"""Colours from Okabe and Ito's palette for colour-blind readers. Lines differ in their dashes as well."""

INK, MUTED, PAST_YEARS, RULE = "#1c2530", "#66707b", "#bcc3ca", "#e3e7eb"
BLUE, ORANGE, GREEN, PURPLE, SKY, AMBER = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00"
MAGENTA = "#a3196b"
"""Not of that palette: darker than its purple, for a line that must stand out from the blue."""
SOLID, DASHED, DOTTED, DASH_DOT = (), (3.5, 2.0), (1.3, 1.0), (5.0, 1.5, 1.0, 1.5)
"""Lengths on and off, in line widths."""

Pen = tuple[str, tuple[float, ...]]
"""A colour and its dashes."""
OURS, UNEDITED, BASELINE, RIVAL = (BLUE, SOLID), (MAGENTA, DASHED), (MUTED, DASHED), (ORANGE, DASH_DOT)
OTHER_MODELS: list[Pen] = [(colour, dashes) for dashes in (SOLID, DOTTED) for colour in (AMBER, SKY, GREEN, PURPLE)]
MEMBERS = [(GREEN, DOTTED), (AMBER, DASH_DOT), (INK, DOTTED), (PURPLE, SOLID), (SKY, DASH_DOT), (GREEN, DASHED)]
