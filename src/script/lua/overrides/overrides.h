/* Lua includes this in each of its files, as LUA_USER_H. The Rust files beside it say why. */

/* Where Lua defines these, they get other names, so that the rest of Lua calls Baton's. */
#ifdef lstring_c
#define luaS_newlstr stock_intern
#endif

#ifdef ltable_c
#define luaH_set stock_entry
#define luaH_setnum stock_item
#endif

void baton_print_number(char *text, double number);
#undef lua_number2str
#define lua_number2str baton_print_number

double baton_scan_number(const char *text, char **end);
#undef lua_str2number
#define lua_str2number baton_scan_number
