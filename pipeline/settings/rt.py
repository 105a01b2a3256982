"""The `[rt]` table."""

from pydantic import Field

from pipeline.settings.section import Section


class RtSettings(Section):
    """For `rt-mixed`."""

    generation_mean_days: float = Field(default=7.5, gt=0)
    generation_sd_days: float = Field(default=3.4, gt=0)
    window_days: int = Field(default=3, ge=1)
