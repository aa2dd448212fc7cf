"""Higher derivatives, from running a function on jets.

A *jet* of order k is x + e_1 x_1 + e_2 x_2 + e_1 e_2 x_12 + ..., where each e_i squares to zero.
It is held as its 2^k *parts*, numbered by the mask of their e's. A function of x + sum_i e_i v_i
has its mixed derivative along all the v_i as its last part.
"""
