"""Networks, training and export for mrff-geo. Importing this package does not import torch."""
