"""EA-FGSM and EA-PGD (Shang et al., CIKM 2023), and the plain FGSM and PGD that they extend."""
