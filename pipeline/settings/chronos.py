"""The `[chronos]` table."""

from pipeline.settings.section import Section


class ChronosSettings(Section):
    """For `chronos`."""

    checkpoint: str = "amazon/chronos-2"
    """A Chronos model's name on the Hugging Face Hub, or the folder of a copy."""
    related: bool = True
    """Whether a checkpoint that can use them also sees the other regions, the other targets and the covariates."""
