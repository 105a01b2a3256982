"""Wet-bulb temperature, and weather past its last observation. Temperatures are in Celsius."""

import numpy as np

from features.windows import Array, carry_forward, rolling_mean

PSYCHROMETRIC_CONSTANT = 0.67
"""In hPa a degree, at sea level."""
STEPS = 5


def celsius(fahrenheit: Array) -> Array:
    return (fahrenheit - 32) / 1.8


def _saturation(temperature: Array) -> Array:
    """The vapour pressure of saturated air, in hPa, by the Magnus formula."""
    return 6.1094 * np.exp(17.625 * temperature / (243.04 + temperature))


def relative_humidity(temperature: Array, dew_point: Array) -> Array:
    """In percent.

    >>> relative_humidity(np.array([25.0]), np.array([10.0])).round()
    array([39.])
    """
    return 100 * _saturation(dew_point) / _saturation(temperature)


def wet_bulb(temperature: Array, humidity: Array) -> Array:
    """Solves the psychrometric equation, in steps whose slope is that over the next degree.

    >>> wet_bulb(np.array([20.0]), np.array([50.0])).round(1)
    array([13.8])
    """
    wet, vapour = temperature, _saturation(temperature) * np.clip(humidity, 0, 100) / 100
    for _ in range(STEPS):
        excess = _saturation(wet) - PSYCHROMETRIC_CONSTANT * (temperature - wet) - vapour
        wet = wet - excess / (_saturation(wet + 1) - _saturation(wet) + PSYCHROMETRIC_CONSTANT)
    return wet


def carried_along(daily: Array, normals: Array) -> Array:
    """Gaps take the last observed week's mean, moved by the change in the normals since that week.

    With flat normals, that holds the last week's level.

    >>> carried_along(np.array([[20.0, 22.0, np.nan]]), np.array([[30.0, 30.0, 29.0]]))
    array([[20., 22., 20.]])
    """
    normals, seen = np.nan_to_num(normals), np.isfinite(daily)
    anomaly = carry_forward(np.where(seen, rolling_mean(daily - normals, 7), np.nan))
    return np.where(seen, daily, normals + anomaly)
