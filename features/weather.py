"""Wet-bulb temperature, and weather past its last observation. Temperatures are in Celsius."""

import numpy as np

from features.windows import Array, carry_forward, rolling_mean


def celsius(fahrenheit: Array) -> Array:
    return (fahrenheit - 32) / 1.8


def relative_humidity(temperature: Array, dew_point: Array) -> Array:
    """In percent, by the Magnus formula.

    >>> relative_humidity(np.array([25.0]), np.array([10.0])).round()
    array([39.])
    """
    return 100 * np.exp(17.625 * (dew_point / (243.04 + dew_point) - temperature / (243.04 + temperature)))


def wet_bulb(temperature: Array, humidity: Array) -> Array:
    """Stull's (2011) formula for sea level, whose fit covers relative humidities of 5% to 99%.

    >>> wet_bulb(np.array([20.0]), np.array([50.0])).round(1)
    array([13.7])
    """
    humidity = np.clip(humidity, 5, 99)
    return (
        temperature * np.arctan(0.151977 * np.sqrt(humidity + 8.313659))
        + np.arctan(temperature + humidity)
        - np.arctan(humidity - 1.676331)
        + 0.00391838 * humidity**1.5 * np.arctan(0.023101 * humidity)
        - 4.686035
    )


def carried_along(daily: Array, normals: Array) -> Array:
    """Gaps take the last observed week's mean, moved by the change in the normals since that week.

    With flat normals, that holds the last week's level.

    >>> carried_along(np.array([[20.0, 22.0, np.nan]]), np.array([[30.0, 30.0, 29.0]]))
    array([[20., 22., 20.]])
    """
    normals, seen = np.nan_to_num(normals), np.isfinite(daily)
    anomaly = carry_forward(np.where(seen, rolling_mean(daily - normals, 7), np.nan))
    return np.where(seen, daily, normals + anomaly)
