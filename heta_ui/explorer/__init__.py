"""The Explorer page: live attack controls, scores and three linked views on one screen."""
