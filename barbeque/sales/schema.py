"""The columns of a sales file and of the sales table."""

from barbeque.config.models import INGESTION_TIME

COLUMN_TYPES = {"id": "INT64", "brand_id": "STRING", "amount": "INT64"}
HEADER = (*COLUMN_TYPES, INGESTION_TIME)
