from pipeline.forecasting.surges import watch

__all__ = ["watch"]
