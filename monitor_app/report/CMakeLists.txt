include(../common/embed.cmake)
monitor_embed(markup report_page_markup page.html)
monitor_embed(style report_page_style page.css)
monitor_embed(script report_page_script page.js)
hcomm_add_library(monitor_report
    SOURCES report_command.c report_data.c report_draw.c report_layout.c report_page.c report_plot.c
            report_series.c report_tables.c report_topo_plot.c "${markup}" "${style}" "${script}"
    LIBS monitor_record monitor_retention PkgConfig::CAIRO PkgConfig::JANSSON PkgConfig::OPENSSL ZLIB::ZLIB)
