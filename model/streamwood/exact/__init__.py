"""Exact trees and forests: grown from a whole data set at once, on the node layout that Hoeffding trees use."""
