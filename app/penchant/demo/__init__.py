"""What `penchant serve --demo` serves, and the calls that it suggests."""


def calls(url: str, keyed: bool) -> str:
    curl = 'curl -H "Authorization: Bearer $PENCHANT_ADMIN_KEY"' if keyed else "curl"
    post = "-H 'Content-Type: application/json' -d"
    return f"""
Penchant is serving made-up films. Browse the shop at {url}/console/shop, see the results at {url}, or try these:

  # What should ada watch, and why?
  {curl} '{url}/recommend/ada?n=3&explain=true'

  # A newcomer rates one film, and the very next list reflects it.
  {curl} {url}/ratings {post} '{{"user": "you", "item": "haunted-manor", "rating": 5}}'
  {curl} '{url}/recommend/you?n=3'

  # A predicted rating with its interval, and similar films.
  {curl} '{url}/predict?user=you&item=cursed-doll'
  {curl} '{url}/similar/orbital-colony?n=3'

  # A home page in one call, and what is bought with a cart.
  {curl} {url}/page {post} '{{"user": "ada", "rows": [{{"n": 3, "because": true}}, {{"n": 3, "order": "trending"}}]}}'
  {curl} {url}/similar {post} '{{"items": ["haunted-manor"], "by": "purchase", "n": 3, "fields": ["price"]}}'

Every route is described at {url}/docs. Ctrl-C stops the demo and deletes its data.
"""
