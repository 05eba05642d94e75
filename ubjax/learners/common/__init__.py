"""The parts that several families of learners share."""
