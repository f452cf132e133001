"""HeTa (Wang, Chen, Jiao and Wang, IJCAI 2025). docs/methods.md describes the implementation."""
