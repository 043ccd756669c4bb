/** The limits of the file tools. Sizes are in bytes. */
export const MEBI = 2 ** 20

export const PAGE_LINES = 2000
export const PAGE_BYTES = 64 * 1024
export const PAGE_ENTRIES = 1000
export const PAGE_MATCHES = 200

/** On each side of a match. */
export const MOST_CONTEXT = 50

export const MOST_EDITS = 100

/** As base64 it is 5 MB, which is the most that some providers take. */
export const LARGEST_IMAGE = 3_750_000

/** For a file that is edited or searched, and so is held whole. */
export const LARGEST_TEXT = 8 * MEBI

export const LONGEST_PATTERN = 1000

/** For a whole search, and for its regular expression on one file. */
export const SEARCH_SECONDS = 30
export const MATCH_SECONDS = 3
