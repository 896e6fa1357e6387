"""From a table of claims as people keep it, to the claims of each row of X.

=================== ==============================================================
``linking``         reads the table, and finds each row's policy
``keys``            matches the policy numbers of two tables
``periods``         places a dated claim in one of its policy's periods
``dates``           reads a column of dates
``counting``        adds up payments and recoveries, and reconciles them
=================== ==============================================================
"""
