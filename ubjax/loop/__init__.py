"""One seed's rounds, metrics and error codes. All of it is traced."""
