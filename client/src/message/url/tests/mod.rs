mod join;
mod url;
