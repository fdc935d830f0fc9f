"""Clients of HiveServer2, HDFS, spark-submit and beeline."""
