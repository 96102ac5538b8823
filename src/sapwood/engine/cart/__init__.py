"""Deep trees by recursive binary splitting, for single trees and forests, and their pruning."""
