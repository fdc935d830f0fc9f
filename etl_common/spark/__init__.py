"""Spark sessions, Spark errors and the Java runtime."""
