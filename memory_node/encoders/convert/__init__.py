"""Getting and converting the default models. The only code of the package that goes online."""
