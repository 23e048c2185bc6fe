"""What classifiers of tables and of images share: training, the decision rule, the saved model, reports.

`recsys.tabular` and `recsys.vision` adapt their inputs to it, and `recsys.classifier` chooses between them.
"""
