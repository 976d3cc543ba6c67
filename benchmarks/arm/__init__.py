"""Ouzel on an emulated Arm CPU, for the tests of its bits and for counting its instructions."""
