"""Symbolic terms: parsing, canonical names, libraries, integration by parts and corollaries."""

from turbhpc.terms.deduction import corollaries
from turbhpc.terms.equations import to_dedalus
from turbhpc.terms.generation import generate_library
from turbhpc.terms.naming import component_term, parse_term, term_from_polynomial
from turbhpc.terms.polynomials import Monomial, Polynomial, differentiate, multiply, shift
from turbhpc.terms.recipes import componentwise_library, paper_library
from turbhpc.terms.span import LibrarySpan, express
from turbhpc.terms.term import Term
from turbhpc.terms.vocabulary import Vocabulary
from turbhpc.terms.weak import Integral, weak_form

__all__ = [
    "Integral",
    "LibrarySpan",
    "Monomial",
    "Polynomial",
    "Term",
    "Vocabulary",
    "component_term",
    "componentwise_library",
    "corollaries",
    "differentiate",
    "express",
    "generate_library",
    "multiply",
    "paper_library",
    "parse_term",
    "shift",
    "term_from_polynomial",
    "to_dedalus",
    "weak_form",
]
