"""What a capable user would write instead of using ubjax: plain vmap + scan, and Numba loops.

Each builder takes a horizon and a seed count, and returns a callable that gives every seed's final
pseudo-regret.
"""
