"""Compiles a JAX function of one seed for a batch. Only this package knows JAX's internals.

`program` traces the function. For the LLVM targets, `graph` flattens the jaxpr with the help of
`decompositions`, `passes` simplifies the graph, and `lowering` walks it, calling one of `rules` for
each primitive. Each of `targets` turns the result into a callable kernel.
"""
