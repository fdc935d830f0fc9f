"""The spark-submit application. It requires only PySpark 3.5 or newer, on Python 3.9 or newer."""
