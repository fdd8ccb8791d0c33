"""A problem for `algoperf regression`, on which rounding stays small and every epsilon shows.

It is several least-squares fits side by side. They count equally in the loss, but their gradients
are scaled by factors that span the range where optimizers' epsilons lie.
"""
