import unittest

from paging import page, page_count


class PagingTest(unittest.TestCase):
    def test_full_pages(self):
        self.assertEqual(page_count(20, 10), 2)

    def test_a_partial_page_counts(self):
        self.assertEqual(page_count(21, 10), 3)

    def test_second_page(self):
        self.assertEqual(page([1, 2, 3], 2, 2), [3])
