from poolboost.reading.headers import has_words as says

__all__ = ["says"]
