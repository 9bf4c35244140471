# What the recorder has already written, and a loop may ask for again at each turn.

gethash <- utils::gethash
sethash <- utils::sethash

# A cache lets go of the values that no call has used while others of `capacity` elements in all came in.
new_cache <- function(capacity, type = "identical") {
  list2env(list(recent = utils::hashtab(type), older = utils::hashtab(type), size = 0, capacity = capacity, type = type))
}

# Small values are kept only briefly, since those that R's garbage collector finds alive slow it down.
caches <- list(small = new_cache(2^16), large = new_cache(2^20), addresses = new_cache(30, "address"))
MOST_SMALL <- 2^13
SIZE_OF_AN_ENTRY <- 100
MOST_ALIKE <- 3

forget_older <- function() {
  for (cache in caches) if (cache$size > cache$capacity) {
    cache$older <- cache$recent
    cache$recent <- utils::hashtab(cache$type)
    cache$size <- 0
  }
}

# What `work` gives for `x`. `key` is quick to hash, and may be that of other values too. `x` itself tells them
# apart: a copy, if it could be a column, which data.table changes in place.
remembered <- function(work, x, kind, key = x) {
  cache <- caches[[if (length(x) > MOST_SMALL) "large" else "small"]]
  key <- list(kind, key)
  alike <- gethash(cache$recent, key)
  for (each in alike) if (identical(each[[1]], x)) return(each[[2]])
  kept <- NULL
  for (each in gethash(cache$older, key)) if (identical(each[[1]], x)) kept <- each
  if (is.null(kept)) {
    kept <- list(if (is.atomic(x) && is.null(dim(x))) copy_of(x) else x, work(x))
    cache$size <- cache$size + length(x) + SIZE_OF_AN_ENTRY
  }
  sethash(cache$recent, key, c(list(kept), if (length(alike) > MOST_ALIKE) alike[seq_len(MOST_ALIKE)] else alike))
  kept[[2]]
}

copy_of <- function(x) `oldClass<-`(unclass(x)[], oldClass(x))

# The `json` of an object that nothing changes in place. It is evaluated only if that very object is new.
by_address <- function(x, json) {
  cache <- caches$addresses
  found <- gethash(cache$recent, x, gethash(cache$older, x))
  if (!is.null(found)) return(found)
  sethash(cache$recent, x, json)
  cache$size <- cache$size + 1
  json
}
