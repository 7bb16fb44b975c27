"""DNCLR: a graph half and a sequence half, with contrastive losses. Formulas follow the paper's prose."""
